"""The longer entries of the operator table in `zoo.porting.table`, by kind."""
