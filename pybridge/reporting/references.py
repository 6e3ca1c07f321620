"""The sources that a report's methods paragraph may cite."""

REFERENCES = {
    "van_ness": (
        "Van Ness PH, Murphy TE, Araujo KLB, Pisani MA, Allore HG. The use of missingness "
        "screens in clinical epidemiologic research has implications for regression modeling. J "
        "Clin Epidemiol 2007;60:1239–45."
    ),
    "vittinghoff": (
        "Vittinghoff E, Glidden DV, Shiboski SC, McCulloch CE. Regression Methods in "
        "Biostatistics. 2nd ed. New York: Springer; 2012."
    ),
    "little": (
        "Little RJA. A test of missing completely at random for multivariate data with missing "
        "values. J Am Stat Assoc 1988;83:1198–202."
    ),
    "troxel": (
        "Troxel AB, Ma G, Heitjan DF. An index of local sensitivity to nonignorability. Stat Sin "
        "2004;14:1221–37."
    ),
    "rubin": "Rubin DB. Multiple Imputation for Nonresponse in Surveys. New York: Wiley; 1987.",
    "van_buuren": (
        "van Buuren S. Flexible Imputation of Missing Data. 2nd ed. Boca Raton: Chapman & "
        "Hall/CRC; 2018."
    ),
    "barnard": (
        "Barnard J, Rubin DB. Small-sample degrees of freedom with multiple imputation. "
        "Biometrika 1999;86:948–55."
    ),
    "bartlett": (
        "Bartlett JW, Seaman SR, White IR, Carpenter JR. Multiple imputation of covariates by "
        "fully conditional specification: accommodating the substantive model. Stat Methods Med "
        "Res 2015;24:462–87."
    ),
    "schenker": (
        "Schenker N, Taylor JMG. Partially parametric techniques for multiple imputation. Comput "
        "Stat Data Anal 1996;22:425–46."
    ),
    "firth": "Firth D. Bias reduction of maximum likelihood estimates. Biometrika 1993;80:27–38.",
    "liang": (
        "Liang KY, Zeger SL. Longitudinal data analysis using generalized linear models. "
        "Biometrika 1986;73:13–22."
    ),
    "laird": (
        "Laird NM, Ware JH. Random-effects models for longitudinal data. Biometrics 1982;38:963–74."
    ),
    "robins": (
        "Robins JM, Rotnitzky A, Zhao LP. Analysis of semiparametric regression models for "
        "repeated outcomes in the presence of missing data. J Am Stat Assoc 1995;90:106–21."
    ),
    "carpenter": (
        "Carpenter JR, Roger JH, Kenward MG. Analysis of longitudinal trials with protocol "
        "deviation: a framework for relevant, accessible assumptions, and inference via multiple "
        "imputation. J Biopharm Stat 2013;23:1352–71."
    ),
    "hedeker": (
        "Hedeker D, Gibbons RD. Application of random-effects pattern-mixture models for missing "
        "data in longitudinal studies. Psychol Methods 1997;2:64–78."
    ),
    "wu": (
        "Wu MC, Carroll RJ. Estimation and comparison of changes in the presence of informative "
        "right censoring by modeling the censoring process. Biometrics 1988;44:175–88."
    ),
    "harrell": (
        "Harrell FE, Lee KL, Mark DB. Multivariable prognostic models: issues in developing "
        "models, evaluating assumptions and adequacy, and measuring and reducing errors. Stat "
        "Med 1996;15:361–87."
    ),
    "morris": (
        "Morris TP, White IR, Crowther MJ. Using simulation studies to evaluate statistical "
        "methods. Stat Med 2019;38:2074–102."
    ),
}


class Citations:
    """Call it with a key of `REFERENCES`. Sources are numbered as they are first cited."""

    def __init__(self) -> None:
        self._numbers: dict[str, int] = {}

    def __call__(self, key: str) -> str:
        return f"[{self._numbers.setdefault(key, len(self._numbers) + 1)}]"

    @property
    def references(self) -> list[str]:
        return [f"{self(key)} {REFERENCES[key]}" for key in self._numbers]
