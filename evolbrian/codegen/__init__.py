"""Where models meet the code generation of Brian2, and every use of its private parts."""
