"""Write a design as a project that a tool can build."""
