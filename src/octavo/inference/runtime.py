"""Running an exported network on ONNX Runtime."""

import os
import threading
from typing import Any

import numpy as np

from octavo.core.arrays import Array, Floats
from octavo.core.devices import chosen
from octavo.core.errors import OctavoError

PROVIDERS: dict[str, tuple[str, dict[str, str]]] = {
    # In full precision, and with no search for kernels: bands differ in height from scan to scan.
    "cuda": ("CUDAExecutionProvider", {"use_tf32": "0", "cudnn_conv_algo_search": "HEURISTIC"}),
    "mps": ("CoreMLExecutionProvider", {"ModelFormat": "MLProgram", "MLComputeUnits": "CPUAndGPU"}),
    "cpu": ("CPUExecutionProvider", {}),
}


class Runtime:
    """A network that is loaded on first use, and so on the machine that runs it."""

    def __init__(self, network: bytes, device: str) -> None:
        self._network, self._device = network, device
        self._session: Any = None
        self._loading = threading.Lock()

    def __call__(self, batch: Array) -> Floats:
        """The logits. Safe to call from several threads."""
        self.load()
        logits: Floats = self._session.run(None, {"input": np.asarray(batch, np.float32)})[0]
        return logits

    def load(self) -> str:
        """Gives the device that it is on. One that was asked for and is missing is an error."""
        with self._loading:
            if self._session is None:
                self._session, self._device = self._opened()
        return self._device

    def _opened(self) -> tuple[Any, str]:
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # Or it reports to Microsoft.
        try:
            import onnxruntime
        except ImportError as error:
            raise OctavoError(
                f"ONNX Runtime doesn't load ({error}); install it again, and on Windows "
                "Microsoft's latest Visual C++ Redistributable"
            ) from error
        onnxruntime.disable_telemetry_events()  # For where something else had loaded it.
        built = onnxruntime.get_available_providers()
        present = [name for name, (provider, _) in PROVIDERS.items() if provider in built]
        # Core ML comes with every Mac's build, and compiles the network anew for each size.
        device = chosen(self._device, present, ["cuda"], "this ONNX Runtime")
        options = onnxruntime.SessionOptions()
        # One thread per B-scan beats several threads on each, for networks this small.
        options.intra_op_num_threads = 1
        options.enable_mem_pattern = False
        providers = [PROVIDERS[name] for name in dict.fromkeys([device, "cpu"])]
        session = onnxruntime.InferenceSession(self._network, options, providers)
        # Where a GPU's libraries are missing, it falls back to the CPU by itself.
        running = [name for name in present if PROVIDERS[name][0] in session.get_providers()]
        return session, chosen(self._device, running, ["cuda"], "this ONNX Runtime")
