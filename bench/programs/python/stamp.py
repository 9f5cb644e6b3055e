import os
import time


def stamp(slot):
    now = time.time_ns()
    with open(os.environ["STAMP_FILE"], "a") as stamps:
        stamps.write(f"{now} {os.getpid()} {slot}\n")


if __name__ == "__main__":
    stamp(os.environ["SCHEDULD_SLOT"])
