"""The live viewer: nerfstudio's, made to share a CPU with training and to show the mesh."""
