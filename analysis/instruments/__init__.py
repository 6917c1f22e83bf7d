"""Reading a stored reply under the rules of a design. Each kind of instrument has one module."""
