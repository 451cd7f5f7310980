"""The Trainer, the ns-export hook and every workaround for nerfstudio."""
