"""Characters as pdflatex takes them with no package."""

# ruff: noqa: RUF001 - the tables are of just such look-alikes

import string
import unicodedata


def _by_character(table: str) -> dict[str, str]:
    """Read words such as ≥geq: a character, then its command."""
    return {entry[0]: entry[1:] for entry in table.split()}


_TEXT_SYMBOLS = _by_character(
    "\\textbackslash ~textasciitilde ^textasciicircum |textbar <textless >textgreater `textasciigrave"
)
_MATHS_SYMBOLS = _by_character(
    """
    αalpha βbeta γgamma δdelta εvarepsilon ζzeta ηeta θtheta ιiota κkappa λlambda μmu νnu ξxi πpi ρrho
    σsigma ςvarsigma τtau υupsilon φvarphi χchi ψpsi ωomega ϵepsilon ϕphi ϑvartheta µmu
    ΓGamma ΔDelta ΘTheta ΛLambda ΞXi ΠPi ΣSigma ΥUpsilon ΦPhi ΨPsi ΩOmega ∆Delta
    ≥geq ≤leq ⩾geq ⩽leq ≧geq ≦leq ≠neq ≈approx ≃simeq ≅cong ≡equiv ∼sim ∝propto ≪ll ≫gg
    ±pm ∓mp ×times ÷div ·cdot ⋅cdot ∙bullet ∗ast ∘circ √surd ∞infty ∂partial ∇nabla ∑sum ∏prod ∫int
    ∈in ∉notin ∩cap ∪cup ⊂subset ⊃supset ∅emptyset ∀forall ∃exists ∧wedge ∨vee ⊥perp ∥parallel ∠angle
    →to ←leftarrow ↑uparrow ↓downarrow ↔leftrightarrow ⇒Rightarrow ⇐Leftarrow ⇔Leftrightarrow
    ⇌rightleftharpoons ℓell ℏhbar ★star ☆star ✓surd ✔surd ✗times ✕times ●bullet ○circ △triangle ‖|
    """
)
_MATHS = {
    **{character: f"\\{command}" for character, command in _MATHS_SYMBOLS.items()},
    **dict(zip("ΑΒΕΖΗΙΚΜΝΟΡΤΧο", (rf"\mathrm{{{letter}}}" for letter in "ABEZHIKMNOPTXo"), strict=True)),
    "−": "-",
    "′": "'",
    "″": "''",
    "⁄": "/",
    "∕": "/",
    "ȳ": r"\bar y",
}
_ONLY_IN_T1 = "«»‹›‚„ÐðÞþĐđŊŋ"
"""LaTeX knows these, but its default font encoding lacks them."""
_ACCENTS = dict(
    zip("\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c", "`'^~=u.\"rHv", strict=True)
)
_MARKS_BELOW = {"\u0323": "d", "\u0326": "textcommabelow", "\u0327": "c", "\u0328": "k", "\u0331": "b"}
_MATHS_ACCENTS = {"\u0301": "acute", "\u0302": "hat", "\u0303": "tilde", "\u0304": "bar", "\u0307": "dot"}


def _in_t1(code: str) -> str:
    return rf"{{\ifdefined\Umathchar\else\fontencoding{{T1}}\selectfont\fi {code}}}"


_ESCAPES = {
    **{character: f"\\{command}{{}}" for character, command in _TEXT_SYMBOLS.items()},
    **{character: f"${code}$" for character, code in _MATHS.items()},
    **{character: f"\\{character}" for character in "#$%&_{}"},
    **{character: f"{{{character}}}" for character in '[]*"'},  # after \\, [ and * would be its arguments
    **{character: _in_t1(character) for character in _ONLY_IN_T1},
    **dict.fromkeys("▁▂▃▄▅▆▇▏▎▍▌▋▊▉\u200b\u200c\u200d\ufe0f\ufeff", ""),
    "█": r"\rule{0.3em}{1ex}",
    "\u00a0": "~",
}


def spelt(cluster: str) -> str:
    """Spell a character, with any accents that follow it. One that LaTeX has no command for is kept."""
    if cluster in _ESCAPES or cluster.isascii():
        return _ESCAPES.get(cluster, cluster)
    base, *accents = list(unicodedata.normalize("NFD", cluster))
    if accents:
        return _accented(base, accents) or "".join(_ESCAPES.get(part, part) for part in cluster)
    plain = unicodedata.normalize("NFKC", cluster)
    if plain == cluster:
        return cluster
    code = "".join(map(spelt, plain))
    decomposition = unicodedata.decomposition(cluster)
    if decomposition.startswith("<super>"):
        return rf"\textsuperscript{{{code}}}"
    if decomposition.startswith("<sub>"):
        return rf"\textsubscript{{{code}}}"
    return code


def _accented(base: str, accents: list[str]) -> str | None:
    if base in _MATHS and len(accents) == 1 and accents[0] in _MATHS_ACCENTS:
        return f"$\\{_MATHS_ACCENTS[accents[0]]}{{{_MATHS[base]}}}$"
    command = (_ACCENTS | _MARKS_BELOW).get(accents[0])
    if base not in string.ascii_letters or len(accents) > 1 or command is None:
        return None
    letter = rf"\{base}" if base in "ij" and accents[0] in _ACCENTS else base
    code = f"\\{command}{{{letter}}}"
    return _in_t1(code) if command == "k" else code


def stand_in(character: str) -> str:
    """Make pdflatex print a character's code in place of stopping, unless the document has set it up."""
    name = rf"u8:\detokenize{{{character}}}\endcsname"
    return rf"\ifcsname {name}\else\expandafter\gdef\csname {name}{{{{[}}U+{ord(character):04X}]}}\fi"
