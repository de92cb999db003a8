"""The automatic fit: from a raw table to a model, with every choice made from its rows."""
