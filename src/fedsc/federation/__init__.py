"""What travels between devices and the server, and where randomness comes from."""
