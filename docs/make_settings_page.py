"""Writes settings.md from the settings' own descriptions and the default presets. A test keeps the page current."""

from pathlib import Path

import yaml

from reverie.experiment import presets

INTRODUCTION = """# Settings

Change these with `--set key=value` or `--config FILE`, as [Runs](runs.md#settings) describes. The values are those of
the `default` presets; `reverie presets NAME` prints another's. `python docs/make_settings_page.py` writes this page.
"""


def page():
    lines = [INTRODUCTION]
    for algorithm, kind in presets.ALGORITHMS.items():
        settings = presets.build(kind, presets.preset_layer(algorithm, "default") | {"game": ""})
        values = presets.flatten(kind, settings.model_dump())
        lines += [f"## {algorithm}\n", "| key | default | meaning |", "|---|---|---|"]
        for key, meaning in presets.keys(kind):
            if key not in ("algorithm", "game", "preset"):
                value = yaml.safe_dump([values[key]], default_flow_style=True, sort_keys=False, width=999).strip()[1:-1]
                lines.append(f"| `{key}` | `{value}` | " + meaning.replace("|", "\\|") + " |")
        lines.append("")
    return "\n".join(lines)


if __name__ == "__main__":
    Path(__file__).with_name("settings.md").write_text(page())
