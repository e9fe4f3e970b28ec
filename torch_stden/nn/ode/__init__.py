"""Graph neural ODEs."""
