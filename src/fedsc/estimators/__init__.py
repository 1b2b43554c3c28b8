"""The scikit-learn face of the methods. Import the estimators from `fedsc`."""
