"""Captures as nerfstudio takes them: the dataparser, the dataset and the DataManager."""
