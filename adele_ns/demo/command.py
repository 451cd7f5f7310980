"""`adele demo`."""

from dataclasses import dataclass
from pathlib import Path

from adele_ns.errors import AdeleError
from adele_ns.evaluation.command import Evaluate
from adele_ns.utils.launch import new_folder, train


@dataclass
class Demo:
    """Photograph a generated teapot, reconstruct it with `ns-train adele-fast`, and measure the result."""

    output_dir: Path = Path("outputs/demo")
    """Gets a new folder with the scene and the run."""
    views: int = 36
    """How many training photos."""
    size: tuple[int, int] = (320, 240)
    """Their width and height."""
    steps: int | None = None
    """Training steps, if not the preset's."""

    def main(self) -> None:
        from adele_ns.demo.scene import write_scene

        if self.views < 3 or min(self.size) < 16:
            raise AdeleError("The demo needs at least 3 views of at least 16x16 pixels.")
        folder = new_folder(self.output_dir)
        print(f"Photographing a teapot from {self.views} sides...", flush=True)
        scene = write_scene(folder / "scene", self.views, self.size)
        flags = [] if self.steps is None else [f"--max-num-iterations={self.steps}"]
        training = train("adele-fast", scene, folder, flags)
        evaluation = Evaluate(training.folder / "mesh.ply", data=scene)
        figures = evaluation.run()
        print(
            f"\nReconstructed in {training.seconds:.0f} s: {figures['triangles']:,} triangles, "
            f"{'watertight' if figures['watertight'] else 'NOT watertight'}, bodies {figures['bodies']}, "
            f"Euler number {figures['euler']} (true: {figures['true_euler']})\n"
            f"Error:   {figures['chamfer']:.2f} px (Chamfer distance to the true shape), "
            f"normals {figures['normal_error_deg']:.1f} degrees\n"
            f"Mesh:    {evaluation.mesh}\n"
            f"Preview: {figures['picture']}"
        )
