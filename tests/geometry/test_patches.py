import torch

from adele_ns.geometry.patches import cut, square_offsets


def test_indices_reach_past_two_to_the_31_pixels():
    images, offsets = torch.zeros(()).expand(2000, 1200, 1600), square_offsets(3, torch.device("cpu"))
    indices = cut(images, torch.tensor([1999]), torch.tensor([[1598.5, 1198.5]]), offsets)
    assert indices.max() == images.numel() - 1 > 2**31
