"""What the tests share: stand-in servers, a project folder, and sample rows."""
