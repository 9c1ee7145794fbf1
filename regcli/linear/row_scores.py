from regcli.estimation.row_scores import RowScores as RowScores
