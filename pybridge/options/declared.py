"""Every option's kind and help. Its default is in the signature of each function that takes it."""

from dataclasses import is_dataclass
from typing import NamedTuple

from pybridge.options import parsing
from pybridge.options.kinds import (
    COLUMN,
    FLAG,
    FOLDER,
    INPUT,
    NAME,
    NAMES,
    NUMBER,
    TEXT,
    VALUE,
    Kind,
    by_column,
    choice,
    table,
    whole,
)
from pybridge.signatures import parameters


class Option(NamedTuple):
    kind: Kind
    help: str
    flags: str = ""
    """If not simply its name, with hyphens."""


def _output(own: str) -> Option:
    others = ".html report; .json; .xlsx of all tables; .pdf, .svg or .png figure"
    return Option(Kind("FILE", repeatable=True), f"Write a file: {own}; {others}.", "--output -o")


_ARM = VALUE._replace(metavar="ARM")
_CUT_OFFS = ", ".join(f"{name}={default}" for name, default in parameters("Thresholds").items())
_THRESHOLDS = table("NAME=VALUE", parsing.numbers_by_name)._replace(
    accepts=lambda value: isinstance(value, dict) or is_dataclass(value)
)

OPTIONS = {
    # Reading
    "data": Option(INPUT, "The data."),
    "codebook": Option(INPUT, "From `pybridge codebook`, or a REDCap data dictionary."),
    "missing": Option(
        table("[COLUMN=]VALUES", parsing.missing_codes).taking(dict | list, "a table or a list"),
        "Values that mean missing, as in smoker=7,9. Without a column, in the whole file.",
    ),
    "real": Option(table("COLUMN=VALUES", parsing.codes), "Values that only look missing."),
    "types": Option(
        by_column("COLUMN=TYPE", lambda text, _: text.split(",")),
        "continuous, binary, nominal, ordinal, identifier, date, text, or ordered levels: "
        "low,mid,high.",
    ),
    "labels": Option(by_column("COLUMN=TEXT"), "The wording for a column in reports."),
    "independent": Option(FLAG, "Each row is a patient of its own, though an identifier repeats."),
    "sheet": Option(VALUE._replace(metavar="NAME"), "The worksheet, or an .RData file's frame."),
    "delimiter": Option(Kind("MARK", parsing.delimiter), "Between cells, such as ; or tab."),
    "header": Option(
        Kind("ROW", parsing.rows).taking(int | list, "a row's number, or a list of them"),
        "The row with the names, from 1; or 1-2 for a header of two rows.",
    ),
    "footer": Option(whole(0), "How many closing rows are not patients."),
    "decimal": Option(choice(".", ","), "The decimal mark, if a message asks for it."),
    "encoding": Option(NAME, "If not UTF-8, UTF-16 or Windows-1252."),
    "catalog": Option(INPUT, "SAS's value labels, in a .sas7bcat file."),
    # The roles of columns
    "columns": Option(NAMES, "Columns to use. By default, every usable one."),
    "exclude": Option(NAMES, "Columns to leave out."),
    "outcome": Option(COLUMN, "The outcome."),
    "candidates": Option(NAMES, "Candidate predictors. By default, all with no other role."),
    "keep": Option(NAMES, "Columns never dropped from the model, such as the exposure."),
    "auxiliary": Option(NAMES, "Columns that help with the missing values, outside the model."),
    "id": Option(COLUMN, "The column of subjects."),
    "time": Option(COLUMN, "The column of visits."),
    "wide": Option(
        by_column("NAME=A,B", lambda text, columns: parsing.names([text], columns)),
        "For wide data, a measure's columns in order: sbp=sbp0,sbp1.",
    ),
    "arm": Option(COLUMN, "The column of a trial's arms."),
    "reference": Option(_ARM, "The arm with which the others are compared."),
    "baseline": Option(
        VALUE._replace(metavar="COLUMN|NUMBER", parse=parsing.column_or_number),
        "The outcome's baseline, such as 0 for a change.",
    ),
    # The model
    "formula": Option(TEXT, "The formula, if not given as an argument.", "--formula -f"),
    "family": Option(NAME, "gaussian, binomial, poisson, gamma ... By default, from the outcome."),
    "event": Option(VALUE, "The value of a two-valued outcome that is the event."),
    "weights": Option(COLUMN, "A column or expression of weights."),
    "offset": Option(TEXT, "An offset, such as log(years)."),
    "robust": Option(
        Kind("[HC0|HC1|HC3|no]", parsing.robust, alone="HC0").taking(str | bool, "text, or false"),
        "Sandwich standard errors. They are the default for weights that cannot be counts.",
    ),
    "firth": Option(FLAG, "Use Firth's penalty even without separation."),
    "model": Option(choice("gee", "mixed", "mmrm"), "The model; or imply it by the options below."),
    "correlation": Option(NAME, "GEE: exchangeable, independence, ar1 or unstructured."),
    "random": Option(TEXT, 'Mixed: "~ 1" for random intercepts, or "~ time" for slopes too.'),
    "covariance": Option(NAME, "MMRM: unstructured, compound_symmetry, ar1 or common_variance."),
    "reml": Option(FLAG, "Mixed and MMRM: REML, or maximum likelihood.", "--reml/--ml"),
    # What is asked of a fit
    "test": Option(
        Kind("A,B", lambda texts, terms: [parsing.names([text], terms) for text in texts], True),
        "Test these terms jointly, averaged over their partners in interactions.",
    ),
    "test_method": Option(choice("D1", "D2", "D3"), "How to pool that test; by default the first."),
    "contrast": Option(table("A=1,B=-1", parsing.contrasts), "A weighted sum of coefficients."),
    "effects": Option(NAMES, "Average marginal effects of these columns: differences and ratios."),
    "checks": Option(FLAG, "Residuals, influence, discrimination and calibration."),
    "external": Option(INPUT, "Validate the model on these other data."),
    "predict": Option(Kind("NEW OUT"), "Predict for the rows of the file NEW, into the table OUT."),
    # Imputing
    "m": Option(whole(2), "Imputations.", "--m -m"),
    "iterations": Option(whole(1), "Sweeps of each chain. By default, more if they mix slowly."),
    "method": Option(
        by_column("[COLUMN=]NAME", parsing.method, or_all=True),
        "How to impute: a method of the manual, such as pmm or norm, or your module:function.",
    ),
    "predictors": Option(
        by_column("auto|COLUMN=A,B", parsing.predictors, or_all=True),
        "Choose by correlation, or list a column's predictors.",
    ),
    "bounds": Option(
        by_column("COLUMN=LOW,HIGH", parsing.bounds),
        "Limits of the imputed values: numbers or columns. Leave one side empty for none.",
    ),
    "applies": Option(by_column("COLUMN=CONDITION"), 'Impute only there: "packs=smoker == 1".'),
    "otherwise": Option(by_column("COLUMN=VALUE"), "The value where that condition fails."),
    "derived": Option(by_column("COLUMN=EXPRESSION"), 'Compute it: "bmi=weight / height^2".'),
    "by": Option(NAMES, "Impute separately within these groups, such as the trial arm."),
    # Being missing
    "missing_model": Option(
        TEXT, 'Terms that predict being missing: "~ x + z". In long data, yp is the prior outcome.'
    ),
    "alpha": Option(NUMBER, "The significance level of the tests."),
    "stabilise": Option(FLAG, "Scale weights to a mean near 1.", "--stabilise/--no-stabilise"),
    "trim": Option(NUMBER, "Cap the weights at this quantile, such as 0.99."),
    "ignore_positivity": Option(FLAG, "Estimate even if some kind of subject is never observed."),
    "delta": Option(
        table("COLUMN[ARM]=LIST", parsing.deltas),
        "Shifts, or log odds ratios, as y=0,5,10 or y=0:10:2. The arm and the list are optional.",
    ),
    "visits": Option(table("A,B", parsing.visits), "Visits to shift; VISIT=2 doubles delta."),
    "cumulative": Option(FLAG, "Delta adds up over successive missed visits."),
    "terms": Option(NAMES, "The effects whose tipping points are sought."),
    "gamma": Option(Kind("LIST", parsing.grid), "Per unit of outcome, as -1,0,1 or -1:1:0.25."),
    # Selecting and validating
    "plan": Option(INPUT, "Run the analysis in this TOML file. -o plan.toml writes one."),
    "stepwise": Option(FLAG, "In stage two, select stepwise rather than backwards."),
    "weighting": Option(FLAG, "In stage two, weight the complete cases rather than impute."),
    "thresholds": Option(_THRESHOLDS, f"The cut-offs, by default {_CUT_OFFS}."),
    "bootstrap": Option(whole(0), "Resamples for validation, or 0 for none."),
    "bootstrap_m": Option(whole(2), "Imputations inside each resample."),
    # Simulating
    "design": Option(choice("demo", "trial"), "In place of DATA; by default the first."),
    "methods": Option(
        NAMES,
        "full_data, complete_cases, imputation, weighting, gee, likelihood, mean, locf ...; to "
        "select: full_data_selection, stage_one, stage_two, two_stage.",
    ),
    "replicates": Option(whole(2), "Data sets to simulate."),
    "mechanism": Option(choice("mcar", "covariate", "mar", "mnar"), "What deletion depends on."),
    "rate": Option(NUMBER, "The share deleted, or dropping out."),
    "strength": Option(NUMBER, "The log odds ratio of deletion, per SD."),
    "depends_on": Option(NAMES, "The complete columns that drive covariate and mar."),
    # Running
    "seed": Option(whole(0), "By default one is drawn, and printed."),
    "workers": Option(whole(1), "By default all cores. Results do not depend on it."),
    "scheduler": Option(Kind("ADDRESS"), "Run on this Dask cluster."),
    # Writing
    "output": _output(".csv table"),
    "export": Option(FOLDER, "Write every table, figure and paragraph of the report."),
    "force": Option(FLAG, "Replace a file that is not an earlier output of its kind."),
    "json": Option(FLAG, "Print JSON instead of tables."),
    "check_r": Option(FLAG, "Recompute in R, and compare."),
    "r_script": Option(FOLDER, "Write the data and an R script that reproduce that check."),
    "style": Option(choice("mice", "stata"), "Of a long table. By default, stata only for .dta."),
    "save_data": Option(Kind("FILE"), "Also write the cohort, to try other commands on."),
    "save_trial": Option(Kind("FILE"), "Also write a synthetic trial with dropout."),
    # What a run adds to its plan
    "format_version": Option(whole(0), "Of the plan."),
    "fingerprint": Option(TEXT, "Of the data for which the plan was written."),
}

_REWORDED = {
    ("analyze", "outcome"): 'Binary, continuous or a count; or "Surv(time, event)".',
    ("analyze", "m"): "Imputations. By default the percentage of incomplete rows, from 20 to 100.",
    ("analyze", "id"): "Where rows are clustered, the subjects to resample.",
    ("demo", "seed"): "For another cohort than the usual one.",
    ("impute", "formula"): "The analysis to come, which the imputations will respect.",
    ("fit", "seed"): "For --external. By default one is drawn.",
    ("sensitivity", "reference"): "Compare with this arm, and impute from it too.",
    ("sensitivity", "columns"): "Auxiliary columns. By default all; for long data, none.",
    ("sensitivity", "m"): "Imputations; by default 100.",
    ("reference_based", "reference"): "The arm from which dropouts are imputed.",
    ("ampute", "columns"): "Columns to delete from.",
    ("simulate", "columns"): "Columns to delete from. By default, the outcome.",
    ("simulate", "m"): "Imputations. By default, as impute or analyze would choose.",
}
_EXCEPTIONS = {
    ("impute", "m"): OPTIONS["m"]._replace(kind=whole(1)),
    ("reference_based", "method"): Option(
        choice("jump_to_reference", "copy_reference", "copy_increments", "mar"),
        "What is assumed after dropout.",
    ),
    ("analyze", "output"): _output(".toml plan; .csv table"),
    ("demo", "output"): _output(".toml plan; .csv table"),
    ("codebook", "output"): _output(".toml codebook; .csv table"),
    ("impute", "output"): _output(".pbi to keep all; .csv, .parquet or .dta long table; .rds mids"),
    ("ampute", "output"): _output("the new data as .csv, .tsv, .parquet or .dta"),
}


def declared(command: str, name: str) -> Option:
    """The option as this command has it."""
    option = _EXCEPTIONS.get((command, name), OPTIONS[name])
    return option._replace(help=_REWORDED.get((command, name), option.help))


def reading_options() -> list[str]:
    return [name for name in parameters("read") if name != "path"]
