"""Pictures of the mesh through nerfstudio's cameras."""
