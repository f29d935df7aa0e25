"""Rank the causes in a table of complaints, and save the ranking beside it."""

import csv
import sys
from collections import Counter

with open(sys.argv[1], newline="", encoding="utf-8") as table:
    ranking = Counter(row["cause"] for row in csv.DictReader(table)).most_common()

with open("causes.csv", "w", newline="", encoding="utf-8") as saved:
    csv.writer(saved).writerows([("cause", "complaints"), *ranking])

for cause, complaints in ranking:
    print(f"{complaints:>2}  {cause}")
