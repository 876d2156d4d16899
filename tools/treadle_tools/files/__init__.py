"""What the file tools are made of. Start at `files`.

guard       what a path names, and whether using it needs approval
reading     some of a file's lines, or the image that it is
notebook    a Jupyter notebook as its cells and results
pdf         the text of a PDF's pages
seen        what the model has read, so that it can't overwrite what it hasn't
document    turns bytes into text and back, leaving untouched bytes as they were
mismatch    explains an edit that found nothing to replace
search/     lists and searches folders
"""
