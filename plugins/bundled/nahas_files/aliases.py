"""Aliases of column headers and month names in the supported languages."""

import re
import unicodedata

# Each role's aliases, in descending priority.
_HEADER_ALIASES = {
    "time": "opentime timeopen opendate starttime timeperiodstart periodstart windowstart start "
    "unix unixtime unixtimestamp epoch datetime datahora dataehora fechahora datumzeit dateheure "
    "timestamp date data datum fecha dia day tag jour time hora ora zeit heure uhrzeit snappedat "
    "gmttime localtime tradedate datapregao ts ds dt t 日期 交易日期 日期时间 时间 時間 交易时间",
    "open": "open opening abertura apertura abrir eroffnung eroeffnung eroffn erster ouverture "
    "ouv otwarcie o 开盘 开盘价 開盤 開盤價",
    "high": "high highest maxima maximo maximum max alta alto hoch hochst hoechst tageshoch "
    "plushaut haut massimo hoog najwyzszy h 最高 最高价 最高價",
    "low": "low lowest minima minimo minimum min baixa baixo tief tiefst tagestief plusbas bas "
    "laag najnizszy l 最低 最低价 最低價",
    "close": "close closing closelast fechamento fech fechar cierre schluss cloture clot chiusura"
    " slot zamkniecie last ultimo zuletzt letzter dernier laatste ostatnio c price preco precio "
    "prix prezzo preis kurs cours koers cotacao 收盘 收盘价 收盤 收盤價 "
    "adjclose adjustedclose y",
    # If a share count accompanies a `volume` column, that column is in the quote currency.
    "volume": "basevolume quantidade stuck stucke stuecke numberofshares volume volumen volumi "
    "wolumen vol totalvolume volumetraded volumefrom realvolume umsatz v tickvol tickvolume "
    "成交量 成交股數 交易量",
    "symbol": "symbol ticker tckrsymb pair instrument isin ativo papel codigo codneg simbolo "
    "uniqueid 股票代码 证券代码 代码 證券代號",
}
# Columns that are kept if present, and have no effect on how the others are recognized.
_OPTIONAL_ALIASES = {
    "quote_volume": "quotevolume quoteassetvolume quotevol volumequote 成交额 成交金额 成交金額",
    "trades": "trades numberoftrades numtrades ntrades tradecount tradescount count transactions "
    "成交笔数 成交筆數",
    "taker_buy_volume": "takerbuyvolume takerbuybaseassetvolume takerbuybasevolume takerbuybase "
    "takerbasevolume takerbasevol",
    "adjusted_close": "adjclose adjustedclose closeadj",
}
_RANKS = {
    name: (role, rank)
    for role, names in _HEADER_ALIASES.items()
    for rank, name in enumerate(names.split())
}
_PRICE_AFFIX = re.compile(
    r"^(price|preco|precio|prix|prezzo|cours)(de|di|d)?|(price|kurs|preis|koers)$"
)
_UNITS = re.compile(r"(usd[tc]?|eur|brl|gbp|jpy|chf|utc|gmt|ms)$")
_EXCLUDED_HEADER = re.compile(r"%|prev|anterior|vortag|veille|preced|vorig|yesterday|\b[dt]-1|52")

_MONTH_PREFIXES = (
    "jan ene gen",
    "feb fev",
    "mar mrz mrt maa",
    "apr abr avr",
    "may mai mag mei",
    "jun juin giu",
    "jul juil lug",
    "aug ago aou",
    "sep set",
    "oct out okt ott",
    "nov",
    "dec dez dic",
)


def normalize_text(text: str) -> str:
    """Return `text` in lower case, without accents."""
    if text.isascii():
        return text.lower()
    letters = unicodedata.normalize("NFKD", text.casefold())
    return "".join(letter for letter in letters if not unicodedata.combining(letter))


def match_header(header: str) -> tuple[str, int] | None:
    """Return the role that `header` names and the alias's rank (0 is best), or None."""
    if _EXCLUDED_HEADER.search(normalize_text(header)):
        return None
    words = re.findall(
        r"[^\W\d_]+|\d+[a-z]*", re.sub(r"^\d[a-z]?\. |[(\[].*[)\]]", "", normalize_text(header))
    )
    name = "".join(words)
    unitless = _UNITS.sub("", name)
    if unitless != name and unitless in ("volume", "vol"):
        return "volume", len(_RANKS) + 1  # quote currency: ranks below `Volume BTC`
    for variant in (name, unitless, _PRICE_AFFIX.sub("", unitless)):
        if variant in _RANKS:
            return _RANKS[variant]
    # `Volume BTC`, `volume_24h`: ranks below every exact alias.
    if len(words) == 2 and words[0] in ("volume", "vol") and words[1] not in ("ma", "sma", "ema"):
        return "volume", len(_RANKS)
    return None


def match_optional_header(header: str) -> str | None:
    """Return the order-flow column that `header` names, or "adjusted_close", or None."""
    name = re.sub(r"[(\[].*[)\]]|[\W\d_]", "", normalize_text(header))
    return next((role for role, names in _OPTIONAL_ALIASES.items() if name in names.split()), None)


def parse_month(word: str) -> int | None:
    """Return the month number (1 to 12) that the normalized `word` names, or None."""
    months = (
        i + 1
        for i, prefixes in enumerate(_MONTH_PREFIXES)
        if word.startswith(tuple(prefixes.split()))
    )
    return next(months, None)
