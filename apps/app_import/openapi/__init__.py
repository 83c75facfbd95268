"""Turning an OpenAPI description into an app, with no database or network. `conversion` is the way in.

A description is someone else's file, and real ones break their specification freely. So any value in one may have any
type, and its text goes into a template only through `literal`.
"""
