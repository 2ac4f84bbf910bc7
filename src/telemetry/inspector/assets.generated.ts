export const assets = new Map<string, { readonly type: string; readonly body: string }>();
