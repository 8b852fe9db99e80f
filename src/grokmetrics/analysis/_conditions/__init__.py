"""How do conditions compare?"""
