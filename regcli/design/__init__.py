"""Formulas, roles and terms: from columns to a matrix."""
