"""The state of an unfinished run, as one safetensors file."""

import json
import logging
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor, nn

from octavo.core.errors import OctavoError
from octavo.io.files import write_files

log = logging.getLogger(__name__)

Part = nn.Module | torch.optim.Optimizer


@dataclass
class Position:
    """How far a run has come, and its learning curve."""

    step: int = 0
    share: float = 0.0
    history: list[dict[str, float]] = field(default_factory=list)


def to_bytes(tensors: Mapping[str, Tensor], metadata: dict[str, str] | None = None) -> bytes:
    """Tensors as a safetensors file."""
    dense = {name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()}
    return safetensors.torch.save(dense, metadata)


@dataclass(frozen=True)
class Checkpoint:
    """A file, and the fingerprint of the data and settings of the run that may use it."""

    path: Path
    run: str

    def save(self, parts: Mapping[str, Part], at: Position) -> None:
        """Replace the file in one move."""
        tensors: dict[str, Tensor] = {}
        for name, part in parts.items():
            if isinstance(part, nn.Module):
                tensors |= {f"{name}/{key}": value for key, value in part.state_dict().items()}
            else:
                for index, state in part.state_dict()["state"].items():
                    tensors |= {f"{name}/{index}/{key}": value for key, value in state.items()}
        metadata = {"run": self.run, "position": json.dumps(asdict(at))}
        write_files({self.path: to_bytes(tensors, metadata)})

    def load(self, parts: Mapping[str, Part]) -> Position:
        """Restore the parts, if there is a file to restore them from."""
        if not self.path.exists():
            return Position()
        try:
            with safetensors.safe_open(self.path, "pt") as file:
                metadata, names = file.metadata() or {}, file.keys()
                tensors = {name: file.get_tensor(name).clone() for name in names}
        except safetensors.SafetensorError as error:
            raise OctavoError(f"{self.path}: damaged ({error}); delete it to start anew") from error
        if metadata.get("run") != self.run:
            raise OctavoError(
                f"{self.path}: left by another version, or other data or settings; repeat that "
                "command to resume it, or delete its folder to start anew"
            )
        for name, part in parts.items():
            own = {k.partition("/")[2]: v for k, v in tensors.items() if k.startswith(f"{name}/")}
            if isinstance(part, nn.Module):
                part.load_state_dict(own)
                continue
            weights = [weight for group in part.param_groups for weight in group["params"]]
            state: dict[int, dict[str, Tensor]] = defaultdict(dict)
            for key, value in own.items():
                index, entry = key.split("/")
                # Fused updates pair elements by memory order, which the file doesn't keep.
                like = torch.empty_like(weights[int(index)] if value.ndim else value)
                state[int(index)][entry] = like.copy_(value)
            part.load_state_dict({**part.state_dict(), "state": state})
        at = Position(**json.loads(metadata["position"]))
        log.info("Resuming at step %d (%.0f %% done).", at.step, 100 * at.share)
        return at
