"""What wakeful learns: memory, lessons, skills and workflows. All of it is plain files."""
