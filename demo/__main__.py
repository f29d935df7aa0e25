import argparse
import sys

from demo.own_folder import serve_folder
from demo.sample import show_sample_turn

parser = argparse.ArgumentParser(
    "./dev demo", description="Show the whole job, in a scratch state directory."
)
parser.add_argument("folder", nargs="?", help="share this folder and stay up, instead of the sample turn")
folder = parser.parse_args().folder
try:
    show_sample_turn() if folder is None else serve_folder(folder)
except KeyboardInterrupt:
    sys.exit(130)
