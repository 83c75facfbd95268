"""The language model, for what the grammar cannot account for. An SDK is imported only once it is needed."""
