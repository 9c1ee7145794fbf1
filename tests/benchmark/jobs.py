"""What is timed: each regcli command, beside the scripts that a user would write instead.

In commands and scripts, DATA, TEST and MODEL stand for files; PARQUET for DATA in that form, and PARTS for
its rows in files of 100.
"""

from dataclasses import dataclass


@dataclass(frozen=True)
class Job:
    name: str
    kind: str
    rows: int
    features: int
    command: str
    python: str = ""
    r: str = ""
    polars: str = ""
    fereg: str = ""
    test_rows: int = 0
    fit_options: str = ""
    """With these, MODEL is fitted to DATA itself."""


READ = "import pandas as pd\nd = pd.read_csv('DATA')\nX, y = d.drop(columns='y'), d.y\n"
HELD_OUT = "t = pd.read_csv('TEST')\nXt, yt = t.drop(columns='y'), t.y\n"
SCALED = "from sklearn.pipeline import make_pipeline\nfrom sklearn.preprocessing import StandardScaler\n"
FREAD = "library(data.table); d <- fread('DATA'); "


def sklearn(module, estimator, then="print(m.coef_)", scaled=False, before=READ):
    made = f"make_pipeline(StandardScaler(), {estimator})" if scaled else estimator
    imports = f"from sklearn.{module} import {estimator.partition('(')[0]}\n" + SCALED * scaled
    return f"{before}{imports}m = {made}.fit(X, y)\n{then}"


def statsmodels(expression, drop="y"):
    return (
        f"{READ}import numpy as np, statsmodels.api as sm\n"
        f"X = sm.add_constant(d.drop(columns={drop.split()}))\nprint({expression})"
    )


def fixest(call):
    formula = "f <- reformulate(setdiff(names(d), 'y'), 'y')"
    return f"{FREAD}library(fixest); setFixest_nthreads(0); {formula}; summary({call})"


def polars_ds(function, more=""):
    return (
        "import polars as pl, polars_ds as pds\nd = pl.read_csv('DATA')\n"
        f"print(d.select(pds.{function}(*d.columns[:-1], target='y', add_bias=True{more})))"
    )


POLARS_PREDICT = (
    "import polars as pl\nd = pl.read_csv('DATA')\n"
    "d.with_columns(prediction=pl.sum_horizontal(d.columns[:-1]) / 3).write_csv('/dev/stdout')"
)
SPARSE_LOGISTIC = READ + (
    "from sklearn.compose import make_column_transformer\n"
    "from sklearn.linear_model import LogisticRegression\n"
    "from sklearn.preprocessing import OneHotEncoder\n"
    "X = make_column_transformer((OneHotEncoder(), ['shop']), remainder='passthrough').fit_transform(X)\n"
    "print(LogisticRegression(max_iter=1000).fit(X, y).coef_)"
)
POLR = FREAD + "summary(MASS::polr(factor(y) ~ ., d, Hess = TRUE))"
OLS = sklearn("linear_model", "LinearRegression()")
ONE_HOT = READ + (
    "from sklearn.compose import make_column_transformer\nfrom sklearn.linear_model import LinearRegression\n"
    "from sklearn.preprocessing import OneHotEncoder\n"
    "X = make_column_transformer((OneHotEncoder(drop='first'), ['city', 'trade']), remainder='passthrough')"
    ".fit_transform(X)\nprint(LinearRegression().fit(X, y).coef_)"
)
CROSS_VALIDATE = READ + (
    "from sklearn.linear_model import Ridge\nfrom sklearn.model_selection import KFold, cross_val_score\n"
    "print(cross_val_score(Ridge(0.5), X.to_numpy(), y.to_numpy(), cv=KFold(5, shuffle=True)))"
)
SWEEP = READ + (
    "import numpy as np\nx, y = d.x0.to_numpy(), y.to_numpy()\nfold = np.random.permutation(len(y)) % 5\n"
    "for degree in range(1, 13):\n for f in range(5):\n  out = fold == f\n"
    "  p = np.polynomial.Polynomial.fit(x[~out], y[~out], degree)\n"
    "  print(np.mean((p(x[out]) - y[out]) ** 2))"
)
FORWARD = sklearn(
    "feature_selection",
    "SequentialFeatureSelector(LinearRegression(), n_features_to_select=5)",
    "print(m.get_support())",
    before=READ + "from sklearn.linear_model import LinearRegression\n",
)
KERNEL_REG = (
    READ
    + HELD_OUT
    + (
        "from statsmodels.nonparametric.kernel_regression import KernelReg\n"
        "print(((KernelReg(y, X, 'cc', bw=0.3 * X.std()).fit(Xt)[0] - yt) ** 2).mean())"
    )
)
DIAGNOSE = statsmodels("0") + (
    "\nfrom statsmodels.stats import diagnostic, stattools\nf = sm.OLS(y, X).fit()\n"
    "print(np.diag(np.linalg.inv(X.iloc[:, 1:].corr())), stattools.durbin_watson(f.resid), "
    "stattools.jarque_bera(f.resid), diagnostic.het_breuschpagan(f.resid, X), "
    "f.get_influence().cooks_distance[0].argmax())"
)
PERMUTATION = sklearn(
    "linear_model",
    "LinearRegression()",
    "from sklearn.inspection import permutation_importance\n"
    "print(permutation_importance(m, X, y, n_repeats=1, max_samples=20_000).importances_mean)",
)
MARGINS = statsmodels("sm.Logit(y, X).fit(disp=0).get_margeff().summary()")
SCORE = "print(m.score(Xt, yt))"
PREDICT = READ + (
    "import numpy as np\nd.assign(prediction=X.to_numpy() @ np.ones(20) / 3).to_csv('/dev/stdout', "
    "index=False)"
)
R_PREDICT = FREAD + "d[, prediction := as.matrix(d[, 1:20]) %*% rep(1 / 3, 20)]; fwrite(d, '')"
CURVE_FIT = READ + (
    "import numpy as np\nfrom scipy.optimize import curve_fit\n"
    "print(curve_fit(lambda x, a, k, c: a * np.exp(-k * x) + c, d.x0.to_numpy(), y.to_numpy(), [70, .3, 9]))"
)
SMOOTHS = "y ~ " + " + ".join(f"s(x{number})" for number in range(6))
BAM = f"{FREAD}summary(mgcv::bam({SMOOTHS}, data = d, discrete = TRUE, nthreads = 2))"
PANEL = "y ~ x0 + x1 + x2 + x3 | worker + firm"
FEOLS = fixest(f"feols({PANEL}, d, cluster = ~worker)")
POLARS = "import polars as pl\nd = pl.read_csv('DATA')\n"
FEREG = POLARS + f"import fereg\nprint(fereg.feols('{PANEL}', d, vcov={{'CRV1': 'worker'}}).se())"
SIX = ",".join(f"x{number}" for number in range(6))
US_TIME = "pl.col('placed').str.to_datetime('%m/%d/%Y %I:%M:%S %p').dt.epoch('s') / 86400"


def polars_fit(features, reading="pl.scan_csv('DATA')"):
    return (
        "import polars as pl, polars_ds as pds\n"
        f"report = pds.lin_reg_report(*{features.split(',')}, target='y', add_bias=True)\n"
        f"print({reading}.select(report).collect())"
    )


def tuned(module, estimator, grid):
    return READ + (
        f"from sklearn.{module} import {estimator.partition('(')[0]}\n"
        "from sklearn.model_selection import GridSearchCV\n"
        "X = pd.get_dummies(X, dtype=float)\n"
        f"print(GridSearchCV({estimator}, {grid}).fit((X - X.mean()) / X.std(), y).best_params_)"
    )


FORMULA = "y ~ x0*x1 + I(x2**2) + x3 + C(trade)"
M = 1_000_000

TARGETS = [
    Job("fit, no plot", "linear", 600, 9, "fit DATA --no-plot", r="summary(lm(y ~ ., read.csv('DATA')))"),
    Job("fit, table and plot", "linear", 600, 9, "fit DATA", OLS),
    Job(
        "fit, with inference",
        "linear",
        2 * M,
        20,
        "fit DATA --json",
        OLS,
        FREAD + "summary(lm(y ~ ., d))",
        polars_ds("lin_reg_report"),
    ),
    Job(
        "fit, ridge",
        "linear",
        2 * M,
        20,
        "fit DATA --method ridge --lambda 0.5 --json",
        sklearn("linear_model", "Ridge(0.5)"),
        polars=polars_ds("lin_reg", ", l2_reg=0.5"),
    ),
    Job("fit, wide", "linear", 20_000, 500, "fit DATA --json", OLS, polars=polars_ds("lin_reg_report")),
    Job("fit, text columns", "text", 500_000, 5, "fit DATA --json", ONE_HOT),
    Job("predict", "linear", 500_000, 20, "predict MODEL DATA", PREDICT, R_PREDICT, POLARS_PREDICT),
    Job(
        "cv, one ridge",
        "linear",
        2 * M,
        20,
        "cv DATA --k 5 --method ridge --lambda 0.5 --json",
        CROSS_VALIDATE,
    ),
    Job(
        "lasso, tuned",
        "linear",
        20_000,
        500,
        "fit DATA --method lasso --json",
        sklearn("linear_model", "LassoCV()"),
    ),
    Job("poly-sweep", "curved", M, 1, "poly-sweep DATA --max-degree 12 --json", SWEEP),
    Job("corr", "linear", 20_000, 500, "corr DATA --json", READ + "print(d.corr())", FREAD + "dim(cor(d))"),
    Job("select", "linear", 50_000, 40, "select DATA --top 5 --json", FORWARD),
    Job(
        "sgd, 5 epochs",
        "linear",
        M,
        20,
        "fit DATA --solver sgd --max-iter 5 --tol 0 --json",
        sklearn("linear_model", "SGDRegressor(max_iter=5, tol=None)"),
    ),
    Job(
        "logistic",
        "classes",
        M,
        20,
        "fit DATA --method logistic --json",
        sklearn("linear_model", "LogisticRegression(alpha=0)"),
        polars=polars_ds("logistic_reg"),
    ),
    Job(
        "knn",
        "curved",
        300_000,
        4,
        "fit DATA --method knn --neighbors 10 --test TEST --json",
        sklearn("neighbors", "KNeighborsRegressor(10)", SCORE, True, READ + HELD_OUT),
        test_rows=100_000,
    ),
    Job(
        "lwlr",
        "curved",
        20_000,
        2,
        "fit DATA --method lwlr --tau 0.3 --test TEST --json",
        KERNEL_REG,
        test_rows=7000,
    ),
    Job(
        "kernel-ridge",
        "curved",
        6000,
        6,
        "fit DATA --method kernel-ridge --lambda 0.5 --gamma 0.2 --test TEST --json",
        sklearn("kernel_ridge", "KernelRidge(0.5, kernel='rbf', gamma=0.2)", SCORE, True, READ + HELD_OUT),
        test_rows=2000,
    ),
]

FILES = [
    Job("fit, a business export", "export", M, 6, f"fit DATA -x {SIX} --json", polars=polars_fit(SIX)),
    Job(
        "describe, the same",
        "export",
        M,
        6,
        "describe DATA --json",
        polars=POLARS + "print(d.describe(), d.select(pl.all().n_unique()))",
    ),
    Job(
        "fit, on its US timestamps",
        "export",
        M,
        6,
        "fit DATA -x placed,x0 --json",
        polars=polars_fit("placed,x0", f"pl.scan_csv('DATA').with_columns({US_TIME})"),
    ),
    Job(
        "fit, on amounts such as $1,234.50",
        "money",
        M,
        6,
        f"fit DATA -x {SIX} --json",
        polars=polars_fit(
            SIX, "pl.scan_csv('DATA').with_columns(pl.col('x0').str.replace_all('[$,]', '').cast(float))"
        ),
    ),
    Job(
        "panel, text labels",
        "labelled panel",
        2 * M,
        4,
        f"fit DATA --formula '{PANEL}' --cluster worker --json",
        r=FEOLS,
        fereg=FEREG,
    ),
    Job(
        "describe, 1,000 groups",
        "thousand groups",
        M,
        5,
        "describe DATA --by g --json",
        polars=POLARS + "c = pl.exclude('g')\nprint(d.group_by('g').agg(*(getattr(c, f)().name.suffix(f) "
        "for f in ('mean', 'std', 'min', 'max', 'n_unique', 'null_count'))))",
    ),
    Job(
        "score, 1,000 groups",
        "thousand groups",
        M,
        5,
        "score MODEL DATA --json",
        polars=POLARS + "b = d.group_by('g').first().drop('y')\nx = [f'x{i}' for i in range(5)]\n"
        "e = pl.col('y') - pl.sum_horizontal(pl.col(n) * pl.col(n + '_right') for n in x)\n"
        "print(d.join(b, 'g').group_by('g').agg(mse=(e**2).mean(), mae=e.abs().mean()))",
        fit_options="--by g",
    ),
    Job(
        "fit, 2,000 small files",
        "linear",
        200_000,
        6,
        "fit PARTS --json",
        polars=polars_fit(SIX, "pl.scan_csv('PARTS')"),
    ),
    Job(
        "fit, Parquet",
        "linear",
        2 * M,
        20,
        "fit PARQUET --json",
        polars=polars_ds("lin_reg_report").replace("csv('DATA", "parquet('PARQUET"),
    ),
    Job(
        "predict, Parquet",
        "linear",
        500_000,
        20,
        "predict MODEL PARQUET",
        polars=POLARS_PREDICT.replace("csv('DATA", "parquet('PARQUET"),
    ),
    Job(
        "predict, as JSON",
        "linear",
        500_000,
        20,
        "predict MODEL DATA --json",
        polars=POLARS_PREDICT.replace("write_csv", "write_json"),
    ),
    Job(
        "lwlr, tuned, with a category",
        "curved, with a category",
        5000,
        3,
        "fit DATA --method lwlr --json",
    ),
    Job(
        "kernel-ridge, tuned, with a category",
        "curved, with a category",
        3000,
        3,
        "fit DATA --method kernel-ridge --json",
        tuned(
            "kernel_ridge", "KernelRidge(kernel='rbf')", {"alpha": [0.01, 0.1, 1], "gamma": [0.01, 0.1, 1]}
        ),
    ),
]

AWKWARD = [
    Job(
        "ridge, tuned, wide",
        "linear",
        200,
        4000,
        "fit DATA --method ridge --json",
        sklearn(
            "linear_model", "RidgeCV(10.0 ** (np.arange(-8, 20) / 4))", before=READ + "import numpy as np\n"
        ),
    ),
    Job(
        "lasso, tuned, wide",
        "sparse",
        200,
        20_000,
        "fit DATA --method lasso --json",
        r=FREAD + "glmnet::cv.glmnet(as.matrix(d[, !'y']), d$y, nfolds = 5)",
    ),
    Job(
        "ridge, leave-one-out",
        "linear",
        20_000,
        10,
        "fit DATA --method ridge --split loo --json",
        sklearn("linear_model", "RidgeCV()"),
    ),
    Job(
        "ridge logistic, 2,000 levels",
        "many levels",
        200_000,
        5,
        "fit DATA --method logistic --penalty ridge --lambda 1 --json",
        SPARSE_LOGISTIC,
    ),
    Job(
        "softmax, 30 classes, tuned",
        "many classes",
        5000,
        50,
        "fit DATA --method softmax --penalty ridge --json",
        sklearn("linear_model", "LogisticRegressionCV()"),
    ),
    Job(
        "quantile, 70% zeros",
        "zeros",
        200_000,
        10,
        "fit DATA --method quantile --json",
        r=FREAD + "quantreg::rq(y ~ ., data = d, method = 'fn')",
    ),
    Job(
        "by, 5,000 groups",
        "many groups",
        100_000,
        5,
        "fit DATA --by g --json",
        r=FREAD + "d[, as.list(coef(lm(y ~ ., .SD))), by = g]",
    ),
]

ANALYSIS = [
    Job(
        "weights",
        "grouped",
        M,
        10,
        "fit DATA --weights w --exclude g --json",
        statsmodels("sm.WLS(y, X, d.w).fit().bse", "y g w"),
    ),
    *(
        Job(
            f"se {se}",
            "linear",
            M,
            20,
            f"fit DATA --se {se} --json",
            statsmodels(f"sm.OLS(y, X).fit({how}).bse"),
        )
        for se, how in [
            ("hc1", "cov_type='HC1'"),
            ("hc3", "cov_type='HC3'"),
            ("hac", "cov_type='HAC', cov_kwds={'maxlags': 30}"),
        ]
    ),
    Job(
        "cluster",
        "grouped",
        M,
        10,
        "fit DATA --cluster g --exclude w --json",
        statsmodels("sm.OLS(y, X).fit(cov_type='cluster', cov_kwds={'groups': d.g}).bse", "y g w"),
    ),
    Job(
        "cluster, 150,000 codes",
        "panel",
        2 * M,
        4,
        "fit DATA --cluster worker --exclude firm --json",
        statsmodels(
            "sm.OLS(y, X).fit(cov_type='cluster', cov_kwds={'groups': d.worker}).bse", "y worker firm"
        ),
    ),
    Job("diagnose", "linear", M, 20, "fit DATA --diagnose --json", DIAGNOSE),
    Job("huber", "linear", M, 20, "fit DATA --method huber --json", statsmodels("sm.RLM(y, X).fit().bse")),
    Job(
        "quantile",
        "linear",
        M,
        20,
        "fit DATA --method quantile --json",
        statsmodels("sm.QuantReg(y, X).fit().bse"),
    ),
    Job(
        "poisson",
        "counts",
        M,
        20,
        "fit DATA --method poisson --json",
        statsmodels("sm.Poisson(y, X).fit(disp=0).bse"),
    ),
    Job("negbin", "overdispersed", M, 10, "fit DATA --method negbin --json", r=fixest("fenegbin(f, d)")),
    Job(
        "probit",
        "classes",
        M,
        10,
        "fit DATA --method probit --json",
        statsmodels("sm.Probit(y, X).fit(disp=0).bse"),
        fixest("feglm(f, d, binomial('probit'))"),
    ),
    Job("ordinal", "three classes", 200_000, 10, "fit DATA --method ordinal --classes a,b,c --json", r=POLR),
    Job(
        "gamma",
        "positive",
        M,
        20,
        "fit DATA --method gamma --json",
        statsmodels("sm.GLM(y, X, sm.families.Gamma(sm.families.links.Log())).fit().bse"),
    ),
    Job(
        "softmax",
        "three classes",
        M,
        20,
        "fit DATA -y y --json",
        statsmodels("sm.MNLogit(y, X).fit(disp=0).bse"),
    ),
    Job(
        "formula",
        "text",
        M,
        5,
        f"fit DATA --formula '{FORMULA}' --json",
        f"{READ}import statsmodels.formula.api as smf\nprint(smf.ols('{FORMULA}', d).fit().bse)",
    ),
    Job(
        "by, 200 groups",
        "grouped",
        M,
        10,
        "fit DATA --by g --exclude w --json",
        statsmodels("[sm.OLS(y[part.index], part).fit().bse for _, part in X.groupby(d.g)]", "y g w"),
    ),
    Job(
        "score",
        "linear",
        M,
        20,
        "score MODEL DATA --json",
        READ + "import numpy as np\nprint(np.mean((X.to_numpy() @ np.ones(20) - y) ** 2))",
    ),
    Job("curve, a decay with no start", "decay", M, 1, "fit DATA --curve decay --json", CURVE_FIT),
    Job("curve, six smooths", "wavy", 300_000, 6, f"fit DATA --formula '{SMOOTHS}' --json", r=BAM),
    Job(
        "panel, two effects, clustered",
        "panel",
        2 * M,
        4,
        f"fit DATA --formula '{PANEL}' --cluster worker --json",
        r=FEOLS,
        fereg=FEREG,
    ),
    Job("explain, beside permutation_importance", "linear", M, 20, "explain MODEL DATA --json", PERMUTATION),
    Job("explain, beside get_margeff", "classes", M, 20, "explain MODEL DATA --json", MARGINS),
]

SHAPES = [
    Job("fit, from a pipe", "linear", 2 * M, 20, "fit --json < <(cat DATA)", OLS),
    Job(
        "fit, gaps",
        "gaps",
        M,
        20,
        "fit DATA --json",
        sklearn("linear_model", "LinearRegression()", before=READ.replace("')", "').dropna()", 1)),
    ),
    Job("fit, quoted cells", "quoted", 500_000, 5, "fit DATA --json", ONE_HOT),
    Job("fit, 2,000 columns", "linear", 10_000, 2000, "fit DATA --json", OLS),
    Job("cv, leaderboard", "curved", 2000, 5, "cv DATA --json"),
    *(
        Job(f"solver {solver}", "linear", M, 20, f"fit DATA --solver {solver} --json")
        for solver in ("qr", "svd", "gd", "minibatch", "ssag", "newton", "lbfgs", "cg")
    ),
    *(
        Job(
            f"corr, {measure}",
            "linear",
            100_000,
            20,
            f"corr DATA --method {measure} --json",
            READ + f"print(d.corr('{measure}'))" if measure != "mi" else "",
        )
        for measure in ("spearman", "kendall", "mi")
    ),
]

MEMORY = [
    Job(f"{name}, {rows // M}M rows, {source}", "linear", rows, 20, command.replace("DATA", data))
    for name, command in [
        ("fit", "fit DATA --json"),
        ("cv", "cv DATA --method ridge --json"),
        ("poly-sweep", "poly-sweep DATA --max-degree 2 --json"),
        ("corr", "corr DATA --json"),
        ("select", "select DATA --json"),
        ("predict", "predict MODEL DATA"),
    ]
    for rows in (2 * M, 10 * M)
    for source, data in (("file", "DATA"), ("pipe", "< <(cat DATA)"))
]

SUITES = {
    "targets": TARGETS,
    "files": FILES,
    "awkward": AWKWARD,
    "analysis": ANALYSIS,
    "shapes": SHAPES,
    "memory": MEMORY,
}
