"""Development tools: a real control plane on loopback, the demo, generators and benchmarks."""

from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
