"""The stages of a run, with their prompts beside them."""
