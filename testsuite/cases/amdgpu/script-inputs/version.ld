VERSION { ONE { global: begin; local: *; }; }
