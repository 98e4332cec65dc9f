"""Strategies behind one small interface."""
