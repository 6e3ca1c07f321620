"""How closely R must agree. Reports and tests both read this table.

Each entry is the precision of a kind of fit: of an estimate in standard errors, and of a standard
error relative to itself. What is computed from fits gets the tolerance that follows from theirs.
"""

TOLERANCES = {
    "exact": 0.0,  # counts, and the order of selection
    "glm": 1e-6,  # glm, coxph and geeglm
    "pool": 1e-8,  # Rubin's rules on numbers that both sides are given
    "em": 1e-6,  # relative to the columns' standard deviations
    "optimiser": 1e-3,  # logistf, MASS, nnet, lme4 and mmrm, which stop earlier than we do
    "little": 1e-3,  # naniar stops EM at a change of 1e-4
    "isni": 1e-3,  # relative to the largest index, each measured in standard errors
}

FALSE_ALARM = 1e-3
"""The chance that two sound sets of imputations are said to differ, over all their comparisons."""
