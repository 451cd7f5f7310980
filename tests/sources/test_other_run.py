from copy import deepcopy

import numpy as np
import pytest
import torch
import yaml
from nerfstudio.configs.method_configs import method_configs
from nerfstudio.engine.optimizers import Optimizers

from adele_ns.errors import AdeleError

from ..data.captures import UNIT, write_nerfstudio
from .world import World, manager_for, signed_distance

WORLD = World()


@pytest.fixture(scope="module", autouse=True)
def without_lpips():
    """The models would download its weights, and use them only in evaluation."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("torchmetrics.image.lpip.LearnedPerceptualImagePatchSimilarity", torch.nn.Identity)
        yield


def untrained(method, folder, device="cpu", **model_options):
    """A stock config and its pipeline, and the map from the world's frame to that pipeline's."""
    write_nerfstudio(folder / "capture", WORLD)
    config = deepcopy(method_configs[method])
    config.output_dir, config.experiment_name, config.timestamp = folder / "gone", "scene", "then"
    manager = config.pipeline.datamanager
    manager.data, manager.dataparser.load_3D_points, manager.dataparser.scale_factor = folder / "capture", False, 1.3
    vars(config.pipeline.model).update(model_options)
    pipeline = deepcopy(config).pipeline.setup(device=device, test_mode="inference")
    outputs = pipeline.datamanager.train_dataparser_outputs
    turn, shift = outputs.dataparser_transform.double().split([3, 1], 1)

    def to_run(points):
        return ((torch.from_numpy(points) @ turn.T + shift.T) * outputs.dataparser_scale).float()

    return config, pipeline, to_run


def save(config, pipeline, run):
    """As nerfstudio's trainer does, but in another folder than the config remembers."""
    optimisers = Optimizers(config.optimizers, pipeline.get_param_groups())
    schedulers = {name: scheduler.state_dict() for name, scheduler in optimisers.schedulers.items()}
    (run / "nerfstudio_models").mkdir(parents=True)
    state = {"step": 9, "pipeline": pipeline.state_dict(), "schedulers": schedulers}
    torch.save(state, run / "nerfstudio_models/step-000000009.ckpt")
    (run / "config.yml").write_text(yaml.dump(config))
    return run / "config.yml"


@pytest.fixture(scope="module")
def nerfacto(tmp_path_factory):
    """A tiny nerfacto whose densities were fitted to the world directly: learning them from photos takes minutes."""
    folder, random = tmp_path_factory.mktemp("nerfacto"), np.random.default_rng(0)
    torch.manual_seed(0)
    proposal = {"hidden_dim": 16, "log2_hashmap_size": 14, "num_levels": 2, "max_res": 32, "use_linear": False}
    config, pipeline, to_run = untrained(
        "nerfacto",
        folder,
        implementation="torch",
        num_levels=2,
        max_res=64,
        log2_hashmap_size=15,
        hidden_dim=16,
        hidden_dim_color=8,
        num_proposal_iterations=1,
        proposal_net_args_list=[proposal],
        num_proposal_samples_per_ray=(48,),
        num_nerf_samples_per_ray=16,
        near_plane=0.4,
        far_plane=3.0,
    )
    model = pipeline.model
    optimiser = torch.optim.Adam(model.parameters(), 0.05, eps=1e-15)
    for _ in range(120):
        points = WORLD.centre + UNIT * random.normal(size=(3000, 3)) * random.choice([0.6, 2.0], (3000, 1))
        wanted = torch.from_numpy(np.clip(4 - 50 * signed_distance(WORLD.local(points)), -4, 8)).float()
        places = to_run(points)
        densities = torch.cat([field.density_fn(places) for field in (model.field, *model.proposal_networks)], 1)
        optimiser.zero_grad()
        ((densities + 1e-30).log() - wanted[:, None]).square().mean().backward()
        optimiser.step()
    return save(config, pipeline, folder / "run")


def assert_on_the_surface(folder, config, median):
    manager = manager_for(folder, depth_run=config)
    depths = manager.starting_depths(wanted=False)
    assert np.median(WORLD.errors(depths, manager)) < median
    # Mistaking the distance along the ray for z is 9% off in the lower corners.
    truth = torch.from_numpy(WORLD.trace(WORLD.pose(0), WORLD.matrix, WORLD.size)[0]).float()
    truth = torch.nn.functional.interpolate(truth[None, None], depths.maps.shape[1:], mode="nearest-exact")[0, 0]
    ratios = depths.maps[0] * manager.model_to_input[:3, 0].norm() / truth
    assert ratios[-12:, :12].median() == pytest.approx(1, abs=0.03)
    assert (depths.maps[0][truth == 0] > 0).float().mean() < 0.5


def test_a_moved_nerfacto_run_gives_depth_in_our_frame(nerfacto, monkeypatch):
    monkeypatch.setattr("adele_ns.data.other_run.MOST_VIEWS_ON_A_CPU", 3)
    assert_on_the_surface(nerfacto.parents[1] / "capture", nerfacto, median=0.04)


@pytest.mark.gpu
@pytest.mark.skipif(not torch.cuda.is_available(), reason="gsplat renders only on CUDA")
def test_a_splatfacto_run_gives_depth_in_our_frame(tmp_path):
    config, pipeline, to_run = untrained("splatfacto", tmp_path, "cuda", num_random=100)
    places = []
    for index in range(len(WORLD.names)):
        pose, depth = WORLD.pose(index), WORLD.depth(index)
        y, x = depth.nonzero()
        rays = np.column_stack([x + 0.5, y + 0.5, np.ones(len(x))]) @ np.linalg.inv(WORLD.matrix).T
        places.append(to_run(pose[:3, 3] + (rays * depth[y, x, None]) @ pose[:3, :3].T))
    splats, means = pipeline.model.gauss_params, torch.cat(places)
    for name in list(splats):
        splats[name] = torch.nn.Parameter(splats[name][:1].detach().expand(len(means), *splats[name].shape[1:]).clone())
    splats["means"].data.copy_(means)
    splats["scales"].data.fill_(np.log(0.004))
    splats["opacities"].data.fill_(4)
    assert_on_the_surface(tmp_path / "capture", save(config, pipeline, tmp_path / "run"), median=0.04)


def test_runs_that_do_not_belong_to_the_capture(nerfacto, tmp_path):
    write_nerfstudio(tmp_path / "renamed", World(names=[f"other{index}.png" for index in range(4)]))
    with pytest.raises(AdeleError, match="trained on other photos"):
        manager_for(tmp_path / "renamed", depth_run=nerfacto).starting_depths(True)
    write_nerfstudio(tmp_path / "elsewhere", World(stride=0.1))
    with pytest.raises(AdeleError, match="not those of this capture"):
        manager_for(tmp_path / "elsewhere", depth_run=nerfacto).starting_depths(True)


def test_runs_that_cannot_be_opened(nerfacto, tmp_path):
    def refused(message, **options):
        with pytest.raises(AdeleError, match=message):
            manager_for(nerfacto.parents[1] / "capture", depth_run=config, **options).starting_depths(True)

    config = tmp_path / "config.yml"
    refused("not both", depth="vggt")
    refused("is not a file")
    config.write_text("a: 1")
    refused("cannot open the run")
    config.write_bytes(nerfacto.read_bytes())
    refused("no checkpoint")
    (tmp_path / "nerfstudio_models").mkdir()
    torch.save(
        {"step": 1, "pipeline": {"_model.field.params": torch.ones(1)}},
        tmp_path / "nerfstudio_models/step-000000001.ckpt",
    )
    refused("lacks some of its model's weights")
