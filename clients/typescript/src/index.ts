export { Client } from "./client.js";
export { ArmfulError } from "./errors.js";
export type * from "./types.js";
