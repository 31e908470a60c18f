"""The stages, their keys and their store; a study and a viewer."""
