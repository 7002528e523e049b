"""The parameter table and the item response models that read it."""
