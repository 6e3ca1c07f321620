"""The demo trial, with gaps and a binary outcome too."""

import numpy as np

import pybridge as pb

TRUTH = {"visit": 1.0, "arm[placebo]:visit": 0.5}


def trial(subjects=300, visits=4, seed=1, gaps=0.0, strength=0.25):
    random = np.random.default_rng(seed)
    data = pb.demo_trial(random, subjects=subjects, visits=visits, strength=strength)
    score = data["score"].mask((random.random(len(data)) < gaps) & (data["visit"] > 0))
    return data.assign(score=score, high=(score > 22).where(score.notna()).astype(float))
