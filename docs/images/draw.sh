#!/usr/bin/env bash
# Draws the manual's figures. It needs regcli with the image extra.
set -euo pipefail
cd "$(dirname "$0")"
data=../../sample_data

regcli fit $data/decay.csv --curve 'signal ~ a*exp(-k*minutes) + c' --weights '1/sd^2' --plot-file decay.png
regcli fit $data/flowers.csv --solver gd --learning-rate 0.1,0.5,1.8,2.2 --max-iter 30 --plot-file descent.png
regcli poly-sweep $data/cubic.csv --degrees 1,3,5 --test $data/cubic_test.csv --plot-file degrees.png
regcli corr $data/shapes.csv -y y --plot-file shapes.png
