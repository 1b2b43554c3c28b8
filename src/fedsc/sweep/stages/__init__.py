"""What each rule of the workflow runs: read files, call the library, write files."""
