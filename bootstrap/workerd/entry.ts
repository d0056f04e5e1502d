// biome-ignore-all assist/source/organizeImports: the runtime must be in place before user code loads.
import { serve } from "./runtime.ts";
import * as app from "loams:app";

export default serve(app);
