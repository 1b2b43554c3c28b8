"""What the server does: combine the uploads, and report what they show."""
