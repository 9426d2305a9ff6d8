"""The GitHub Action: one round for the event that started a workflow."""
