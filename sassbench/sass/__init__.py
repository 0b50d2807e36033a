"""Represent, parse, print, encode and decode SASS instructions, and tell what they read and write."""
