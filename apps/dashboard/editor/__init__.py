"""What the editor's page is made of: its state, the diagram of the steps, the forms, their offers and previews."""
