"""A machine's /sys, /proc and /dev/shm, laid out as the kernel's drivers do."""

GAME = 4242
AMD, INTEL = "0000:03:00.0", "0000:00:02.0"


def write(folder, files):
    for name, value in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(f"{value}\n")


class Tree:
    def __init__(self, root):
        self.root = root
        self.journal = root / "dev/shm"
        self.journal.mkdir(parents=True)
        self.journal.chmod(0o1777)
        self._drm = root / "sys/class/drm"
        self._drm.mkdir(parents=True)
        self._nodes = {}

    def card(self, address, driver):
        """The card's folder and its device's."""
        number = len(self._nodes)
        device = self.root / "sys/devices/pci0000:00" / address
        names = f"card{number}", f"renderD{128 + number}", f"card{number}-DP-1"
        for name in names:
            (device / "drm" / name).mkdir(parents=True)
            (device / "drm" / name / "device").symlink_to(device)
            (self._drm / name).symlink_to(device / "drm" / name)
        (device / "driver").symlink_to(self.root / "sys/bus/pci/drivers" / driver)
        self._nodes[address] = f"/dev/dri/{names[1]}"
        return device / "drm" / names[0], device

    def amd(self, level="auto"):
        """Each of these three returns the file that a hold changes."""
        _, device = self.card(AMD, "amdgpu")
        write(device, {"power_dpm_force_performance_level": level, "gpu_busy_percent": 97})
        sensors = {
            "freq1_input": 2_450_000_000,
            "freq2_input": 1_000_000_000,
            "power1_average": 212_000_000,
            "temp1_input": 67_000,
        }
        write(device / "hwmon/hwmon3", sensors)
        return device / "power_dpm_force_performance_level"

    def i915(self, limit_mhz=1300):
        card, device = self.card(INTEL, "i915")
        clocks = {"act": 850, "min": 300, "max": limit_mhz, "RPn": 100, "RP0": 1300}
        write(card, {f"gt_{name}_freq_mhz": mhz for name, mhz in clocks.items()})
        reasons = {"status": 1, "pl1": 1, "pl2": 1, "thermal": 0}
        write(card / "gt/gt0", {f"throttle_reason_{name}": on for name, on in reasons.items()})
        write(device / "hwmon/hwmon2", {"energy1_input": 5_000_000})
        return card / "gt_min_freq_mhz"

    def xe(self):
        _, device = self.card(INTEL, "xe")
        folder = device / "tile0/gt0/freq0"
        clocks = {"act": 0, "min": 1200, "max": 2850, "rpn": 400, "rp0": 2850}
        write(folder, {f"{name}_freq": mhz for name, mhz in clocks.items()})
        write(folder / "throttle", {"status": 1, "reason_thermal": 1, "reason_pl1": 0})
        return folder / "min_freq"

    def opens(self, target, number, fdinfo="", pid=GAME):
        """Give the game a descriptor of a card, by its address, or of any path."""
        process = self.root / "proc" / str(pid)
        (process / "fd").mkdir(parents=True, exist_ok=True)
        (process / "fd" / str(number)).unlink(missing_ok=True)
        (process / "fd" / str(number)).symlink_to(self._nodes.get(target, target))
        write(process / "fdinfo", {str(number): f"pos:\t0\nflags:\t02100002\n{fdinfo}"})

    def entries(self):
        return sorted(self.journal.iterdir())
