"""ADELE for nerfstudio: photos in, watertight mesh out."""
