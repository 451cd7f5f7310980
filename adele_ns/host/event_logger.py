"""What goes to TensorBoard, Weights & Biases or Comet."""

from dataclasses import asdict
from typing import Any

import torch
from nerfstudio.utils import writer
from torch import Tensor

from adele_ns.host.options import TrainerOptions
from adele_ns.host.pipeline import AdelePipeline

PICTURES_PER_RUN = 5


class EventLogger:
    """Reads from the device only on the steps that it records."""

    def __init__(self, config: TrainerOptions, pipeline: AdelePipeline) -> None:
        self.config, self.pipeline = config, pipeline
        writer.setup_event_writer(
            config.is_wandb_enabled(),
            config.is_tensorboard_enabled(),
            config.is_comet_enabled(),
            log_dir=config.get_base_dir() / config.logging.relative_log_dir,
            experiment_name=str(config.experiment_name),
            project_name=str(config.project_name),
        )
        writer.put_config("config", asdict(config), step=0)

    def record(self, step: int, losses: dict[str, Tensor], metrics: dict[str, Any]) -> None:
        if not writer.EVENT_WRITERS:
            return
        config = self.config
        if losses and config.is_due(step, config.logging.steps_per_log):
            values = torch.stack(list(losses.values())).tolist()
            writer.put_scalar("Train Loss", sum(values), step)
            writer.put_dict("Train Loss Dict", dict(zip(losses, values, strict=True)), step)
            writer.put_dict("Train Metrics Dict", metrics, step)
            if self.pipeline.device.type == "cuda":
                writer.put_scalar("GPU Memory (MB)", torch.cuda.max_memory_allocated() / 2**20, step)
        if config.is_due(step, config.steps_per_eval_image, PICTURES_PER_RUN):
            model, (camera, batch) = self.pipeline.model, self.pipeline.datamanager.next_eval_image(step)
            outputs = model.get_outputs_for_camera(camera, samples=1)  # antialiasing would cost a twentieth of the run
            metrics, images = model.get_image_metrics_and_images(outputs, batch)
            writer.put_dict("Eval Images Metrics", metrics, step)
            for name, image in images.items():
                writer.put_image(f"Eval Images/{name}", image, step)
        writer.write_out_storage()

    def close(self) -> None:
        for logger in writer.EVENT_WRITERS:
            if isinstance(logger, writer.TensorboardWriter):
                logger.tb_writer.close()  # nerfstudio never flushes it
