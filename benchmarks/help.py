"""Time --help of every command, beside nnU-Net's."""

from importlib.metadata import distribution

from measure import header, row, run


def main():
    ours = {
        script.name: run(script.name, "--help")
        for script in distribution("nnunet-ssl").entry_points.select(group="console_scripts")
    }
    slowest = max(ours, key=ours.get)
    header("`--help` of", "Cost")
    row(f"`{slowest}`, the slowest of our {len(ours)}", ours[slowest])
    row("`nnUNetv2_predict`", run("nnUNetv2_predict", "--help"))


if __name__ == "__main__":
    main()
