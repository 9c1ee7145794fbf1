"""Writes the generated tables beside this file. No row describes a real house, person or day."""

from pathlib import Path

import numpy as np
import pandas as pd


def houses(random, rows=400):
    area = np.round(random.lognormal(4.7, 0.35, rows))
    age = random.integers(0, 90, rows)
    region = random.choice(["east", "north", "south"], rows, p=[0.25, 0.4, 0.35])
    rooms = np.clip(np.round(area / 32 + random.normal(0, 0.7, rows)), 1, None).astype(int)
    distance = np.round(random.gamma(3, 2.5, rows), 1)
    premium = np.select([region == "north", region == "south"], [0.18, -0.07])
    value = 8.5 + 0.85 * np.log(area) - 0.003 * age - 0.02 * distance + premium
    price = np.round(np.exp(value + random.normal(0, 0.1, rows)), -2).astype(int)
    known_age = pd.array(np.where(random.random(rows) < 0.03, None, age), "Int64")
    columns = {"area": area.astype(int), "rooms": rooms, "age": known_age, "distance": distance}
    return pd.DataFrame({**columns, "region": region, "price": price})


def customers(random, rows=600):
    months, calls = random.integers(1, 72, rows), random.poisson(1.5, rows)
    plan = random.choice(["basic", "plus", "premium"], rows)
    bill = np.round(random.normal(35 + 15 * (plan == "plus") + 35 * (plan == "premium"), 9), 2)
    risk = -1.4 - 0.05 * months + 0.6 * calls + 0.035 * bill - 1.2 * (plan == "premium")
    left = np.where(risk + random.logistic(size=rows) > 0, "yes", "no")
    return pd.DataFrame({"months": months, "calls": calls, "plan": plan, "bill": bill, "left": left})


def rentals(random, rows=365):
    days = pd.date_range("2025-01-01", periods=rows)
    warmth = np.round(12 - 11 * np.cos(np.arange(rows) / 58.1) + random.normal(0, 3, rows), 1)
    weather = random.choice(["clear", "cloudy", "rain"], rows, p=[0.5, 0.3, 0.2])
    mean = np.exp(5 - ((warmth - 19) / 14) ** 2 - 0.6 * (weather == "rain") + np.arange(rows) / 1500)
    count = random.poisson(mean * random.gamma(40, 1 / 40, rows))
    return pd.DataFrame({"day": days, "temperature": warmth, "weather": weather, "rentals": count})


def decay(random):
    minutes = np.arange(0, 60, 3)
    signal = 80 * np.exp(-0.08 * minutes) + 12
    sd = np.round(1.5 + 0.04 * signal, 1)
    return pd.DataFrame({"minutes": minutes, "sd": sd, "signal": np.round(random.normal(signal, sd), 1)})


def firms(random, count=40, years=8):
    """Better firms advertise more, and a fee that has nothing to do with sales moves the advertising."""
    firm, year = np.repeat(np.arange(count), years), np.tile(np.arange(years), count)
    quality, fee = random.normal(size=count)[firm], np.round(random.uniform(1, 5, len(firm)), 2)
    ads = np.round(12 + 2 * quality - fee + random.normal(size=len(firm)), 2)
    sales = np.round(50 + 1.5 * ads + 8 * quality + year + random.normal(0, 3, len(firm)), 1)
    names = [f"f{number + 1:02}" for number in firm]
    return pd.DataFrame({"firm": names, "year": 2015 + year, "fee": fee, "ads": ads, "sales": sales})


def shapes(random, rows=200):
    line, bend, noise = np.round(random.uniform(-2, 2, (3, rows)), 2)
    y = np.round(0.6 * line + bend**2 + random.normal(0, 0.3, rows), 2)
    return pd.DataFrame({"line": line, "bend": bend, "noise": noise, "y": y})


if __name__ == "__main__":
    folder = Path(__file__).parent
    for seed, table in {0: houses, 1: customers, 2: rentals, 4: decay, 5: firms, 6: shapes}.items():
        table(np.random.default_rng(seed)).to_csv(folder / f"{table.__name__}.csv", index=False)
    new = houses(np.random.default_rng(3), 5).drop(columns="price")
    new.to_csv(folder / "new_houses.csv", index=False)
